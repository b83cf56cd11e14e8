"""A tab on a real server, which notes all that a page must never do."""

import re
from pathlib import Path

from playwright.sync_api import expect

AXE = Path(__file__).parents[2] / "server/dashboard/node_modules/axe-core/axe.min.js"
WIDE, NARROW = {"width": 1440, "height": 900}, {"width": 375, "height": 740}
PATIENCE = 120_000
REFUSED = re.compile(r"Failed to load resource: the server responded with a status of (\d+)")


class Tab:
    def __init__(self, context, url):
        context.set_default_timeout(PATIENCE)
        expect.set_options(timeout=PATIENCE)
        self.page, self.url = context.new_page(), url
        self.faults, self.addresses = [], []
        self.refusals = set()
        """The statuses that the test provokes. Chromium logs each as an error."""
        self.page.on("console", self._hear)
        self.page.on("pageerror", lambda error: self.faults.append(error.message))
        self.page.on("dialog", lambda dialog: (self.faults.append("alert"), dialog.dismiss()))
        self.page.on("request", lambda request: self.addresses.append(request.url))
        self.page.on("framenavigated", lambda frame: self.addresses.append(frame.url))

    def _hear(self, message):
        refused = REFUSED.match(message.text)
        if message.type == "error" and not (refused and int(refused[1]) in self.refusals):
            self.faults.append(f"{message.text} {message.location['url']}")

    @property
    def foreign(self):
        own = f"{self.url}/", f"blob:{self.url}/", "data:"
        return [address for address in self.addresses if not address.startswith(own)]

    def go(self, view):
        self.page.goto(f"{self.url}/#{view}")

    def role(self, role, name=None, exact=False):
        return self.page.get_by_role(role, name=name, exact=exact)

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def press(self, name):
        self.role("button", name, exact=True).click()

    def drop(self, file):
        """As a drag from the desktop does."""
        target = self.page.locator(".drop")
        target.scroll_into_view_if_needed()
        box, session = target.bounding_box(), self.page.context.new_cdp_session(self.page)
        data = {"items": [], "files": [str(file)], "dragOperationsMask": 1}
        drag = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2, "data": data}
        for step in ("dragEnter", "dragOver", "drop"):
            session.send("Input.dispatchDragEvent", drag | {"type": step})

    def shows(self, text):
        expect(self.role("main")).to_contain_text(text)

    def boxes(self, state=""):
        """The names on the graph's boxes, or on those that match a CSS selector."""
        return self.page.locator(f".box{state} .name")

    def remembered(self):
        """All that the browser has been given to keep, as one text."""
        session = self.page.context.new_cdp_session(self.page)
        kept = "[{...localStorage}, {...sessionStorage}, history.state, document.cookie]"
        return repr([session.send("Page.getNavigationHistory"), self.page.evaluate(kept)])

    def barriers(self):
        """What axe finds serious, and whether the page is wider than the screen."""
        expect(self.page.locator("[aria-busy=true]")).to_have_count(0)
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(AXE.read_text())  # through the debugger, which no policy binds
        found = self.page.evaluate("axe.run({resultTypes: ['violations']}).then(r => r.violations)")
        is_too_wide = self.page.evaluate("document.documentElement.scrollWidth > innerWidth")
        return ["too wide"] * is_too_wide + [
            (one["id"], [node["html"] for node in one["nodes"][:2]])
            for one in found
            if one["impact"] in ("serious", "critical")
        ]
