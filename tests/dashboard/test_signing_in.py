"""Tokens, roles, and what a page may load and run."""

import httpx
import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser
HOSTILE = "<img src=x onerror=alert(1)>"


def test_a_link_logs_in_and_leaves_its_token_in_no_address(tab, registry):
    history = tab.page.context.new_cdp_session(tab.page).send("Page.getNavigationHistory")
    assert registry.server.token not in repr([entry["url"] for entry in history["entries"]])
    tab.page.reload()
    tab.press("Sign out")
    expect(tab.field("Token")).to_be_visible()
    assert tab.page.evaluate("sessionStorage.length + localStorage.length") == 0


def test_a_link_to_a_view_outlasts_the_login_and_a_revocation_ends_it(registry, open_tab):
    token, tab = registry.create_token("ana", "eraser").token, open_tab(registry.server, None)
    tab.refusals.add(401)
    tab.go("/sites")
    for typed, said in {"wröng": "not a token", "wrong": "unknown or revoked"}.items():
        tab.field("Token").fill(typed)
        tab.press("Sign in")
        expect(tab.role("alert")).to_contain_text(said)
    assert tab.barriers() == []
    tab.field("Token").fill(token)
    tab.press("Sign in")
    tab.shows("No site yet")
    registry.revoke_token("ana")
    tab.go("/models")
    expect(tab.role("alert")).to_contain_text("unknown or revoked")


def test_a_reader_cannot_forget_and_sees_only_its_labels(registry, rows, open_tab):
    registry.add_visits([row.but(source="hush") for row in rows[100:]], label="secret")
    registry.fit(rows[:100])
    tab = open_tab(registry.server, registry.create_token("ana", "reader").token)
    tab.role("button", "source north").click()
    expect(tab.role("region", "Feeds")).to_contain_text("risk:1")
    assert "hush" not in tab.page.content()
    for control in ("Forget", "Audit log", "Impact"):
        expect(tab.role("link", control)).to_have_count(0)
    for view, role in {"/forget": "eraser", "/upload": "trainer"}.items():
        tab.go(view)
        tab.shows(f"This needs the role {role} or admin")
        expect(tab.role("main").get_by_role("button")).to_have_count(0)

    tab.refusals.add(403)
    status = tab.page.evaluate(
        """fetch('v1/forget', {
            method: 'POST',
            headers: {
                authorization: `Bearer ${sessionStorage['apple.token']}`,
                'content-type': 'application/json',
            },
            body: JSON.stringify({dataset: 'visits', sources: ['north']}),
        }).then(answer => answer.status)"""
    )
    assert (status, list(registry.erasures())) == (403, [])


def test_a_source_named_like_a_tag_is_text_in_every_view(tab, registry, rows):
    registry.fit(rows[:60])
    registry.add_visits([row.but(source="x") for row in rows[60:]], source=HOSTILE)
    registry.train("risk")
    for view in ("/data/visits", "/models/risk/2/compare", "/models/risk/2/card", "/lineage"):
        tab.go("/sites")
        tab.shows("No site yet")
        tab.go(view)
        tab.shows(HOSTILE)
        expect(tab.role("main").locator("img")).to_have_count(0)
    tab.role("button", f"source {HOSTILE}").click()
    tab.role("link", "Forget this source…").click()
    tab.press("Look up")
    tab.press("Forget…")
    expect(tab.role("dialog")).to_contain_text(HOSTILE)
    expect(tab.role("main").locator("img")).to_have_count(0)


def test_the_policy_would_stop_a_script_that_got_into_the_page(tab):
    for page in ("/", "/docs"):
        policy = httpx.get(tab.url + page, trust_env=False).headers["content-security-policy"]
        sources = {source for rule in policy.split(";") for source in rule.split()[1:]}
        assert sources == {"'none'", "'self'", "data:"}
    with tab.page.expect_console_message(lambda said: "Content Security Policy" in said.text):
        tab.page.evaluate(
            "document.head.append(Object.assign(document.createElement('script'), "
            "{textContent: 'window.ran = true'}))"
        )
    assert not tab.page.evaluate("window.ran")
    tab.faults.pop()


def test_the_reference_needs_no_other_host(tab):
    tab.role("link", "The API").click()
    tab.page.get_by_text("/healthz").click()
    tab.press("Try it out")
    tab.press("Execute")
    expect(tab.page.locator(".live-responses-table")).to_contain_text('"ok"')


def test_a_registry_that_has_stopped_is_named(tab):
    tab.page.route("**/v1/models*", lambda route: route.abort())
    tab.go("/models")
    expect(tab.role("alert")).to_contain_text("The registry does not answer")
    tab.page.unroute_all()
    tab.press("Try again")
    tab.shows("No model yet")
    tab.faults[:] = [fault for fault in tab.faults if "ERR_FAILED" not in fault]
