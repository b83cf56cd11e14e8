import { Compass, Lock } from "lucide-react";
import { useEffect, useRef } from "react";
import { Link, Redirect, Route, Router, Switch, useLocation } from "wouter";
import { useHashLocation } from "wouter/use-hash-location";
import { hasRole, useHolder } from "@/session/holder";
import { Empty } from "@/ui/Empty";
import { Page } from "@/ui/Page";
import { Fault } from "./Fault";
import { Sidebar } from "./Sidebar";
import { rootOf, SECTIONS, type View } from "./sections";
import "./shell.css";

const VIEWS = Object.values(SECTIONS).flatMap((group) => group.flatMap(({ views }) => views));

/** Addresses are fragments, so they reach no server's log and work below any proxy's prefix. */
export function Shell() {
  return (
    <Router hook={useHashLocation}>
      <div className="shell">
        <button
          type="button"
          className="skip"
          onClick={() => document.querySelector("main")?.focus()}
        >
          Skip to the content
        </button>
        <Sidebar />
        <Main />
      </div>
    </Router>
  );
}

function Main() {
  const root = rootOf(useLocation()[0]);
  const main = useRef<HTMLElement>(null);
  const shown = useRef(root);
  useEffect(() => {
    if (![root, "/"].includes(shown.current)) main.current?.focus({ preventScroll: true });
    shown.current = root;
    scrollTo(0, 0);
  }, [root]);
  return (
    <main ref={main} tabIndex={-1}>
      <Fault key={root}>
        <Switch>
          <Route path="/">
            <Redirect to="/lineage" replace />
          </Route>
          {VIEWS.map((view) => (
            <Route key={view.path} path={view.path}>
              <ForRoles {...view} />
            </Route>
          ))}
          <Route>
            <Page title="No such page">
              <Empty Icon={Compass} title="This address leads nowhere">
                <Link href="/lineage">The lineage</Link> shows all that the registry holds.
              </Empty>
            </Page>
          </Route>
        </Switch>
      </Fault>
    </main>
  );
}

function ForRoles({ View, roles }: View) {
  const holder = useHolder();
  if (!roles || hasRole(holder, roles)) return <View />;
  return (
    <Page title="Not for this role">
      <Empty Icon={Lock} title={`This needs the role ${[...roles, "admin"].join(" or ")}`}>
        Your token has the role {holder.role}. An admin can make another with{" "}
        <code>apple token create NAME --role {roles[0]}</code>.
      </Empty>
    </Page>
  );
}
