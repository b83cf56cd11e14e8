import { BookOpen, LogOut, Menu, SunMoon } from "lucide-react";
import { useState } from "react";
import { Link, useLocation } from "wouter";
import { signOut } from "@/api/token";
import { hasRole, useHolder } from "@/session/holder";
import { Brand } from "@/ui/Brand";
import { IconButton } from "@/ui/IconButton";
import { rootOf, SECTIONS } from "./sections";
import { switchTheme } from "./theme";

export function Sidebar() {
  const holder = useHolder();
  const [location] = useLocation();
  const [isOpen, setOpen] = useState(false);
  const labels = holder.clearances === "all" ? "all labels" : holder.clearances.join(", ");
  return (
    <header className="sidebar" data-open={isOpen}>
      <div className="row apart">
        <Brand />
        <IconButton
          Icon={Menu}
          label="Menu"
          aria-expanded={isOpen}
          onClick={() => setOpen(!isOpen)}
        />
      </div>
      <nav aria-label="Views">
        {Object.entries(SECTIONS).map(([heading, sections]) => (
          <div key={heading}>
            <p className="eyebrow">{heading}</p>
            {sections
              .filter(({ views: [{ roles }] }) => !roles || hasRole(holder, roles))
              .map(({ name, Icon, views }) => (
                <Link
                  key={name}
                  href={rootOf(views[0].path)}
                  aria-current={
                    views.some(({ path }) => rootOf(path) === rootOf(location)) && "page"
                  }
                  onClick={() => setOpen(false)}
                >
                  <Icon />
                  {name}
                </Link>
              ))}
          </div>
        ))}
      </nav>
      <div className="holder">
        <strong>{holder.name}</strong>
        <p className="muted small">
          {holder.role} · {labels}
        </p>
        <div className="row tight">
          <IconButton Icon={SunMoon} label="Switch between light and dark" onClick={switchTheme} />
          <a className="button icon" href="docs" aria-label="The API" title="The API">
            <BookOpen />
          </a>
          <IconButton Icon={LogOut} label="Sign out" onClick={() => signOut()} />
        </div>
      </div>
    </header>
  );
}
