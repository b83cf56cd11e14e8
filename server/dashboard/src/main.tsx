import "./styles/tokens.css";
import "./styles/base.css";
import "./ui/ui.css";
import { QueryClientProvider } from "@tanstack/react-query";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { cache } from "./api/cache";
import { Gate } from "./session/Gate";
import { takeTokenFromLink } from "./session/token";
import { Shell } from "./shell/Shell";
import { restoreTheme } from "./shell/theme";

takeTokenFromLink();
addEventListener("hashchange", takeTokenFromLink);
restoreTheme();

createRoot(document.getElementById("root") as HTMLElement).render(
  <StrictMode>
    <QueryClientProvider client={cache}>
      <Gate>
        <Shell />
      </Gate>
    </QueryClientProvider>
  </StrictMode>,
);
