import "./styles/tokens.css";
import "./styles/base.css";
import "./ui/ui.css";
import { QueryClientProvider } from "@tanstack/react-query";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { cache } from "./api/cache";
import { LINEAGE } from "./api/queries";
import { currentToken, takeTokenFromLink } from "./api/token";
import { Gate } from "./session/Gate";
import { Shell } from "./shell/Shell";
import { restoreTheme } from "./shell/theme";

takeTokenFromLink();
addEventListener("hashchange", takeTokenFromLink);
restoreTheme();
// The server can work out a large graph while the token is checked and the frame is drawn.
if (currentToken() && /^(#\/?)?$|^#\/lineage/.test(location.hash)) cache.prefetchQuery(LINEAGE);

createRoot(document.getElementById("root") as HTMLElement).render(
  <StrictMode>
    <QueryClientProvider client={cache}>
      <Gate>
        <Shell />
      </Gate>
    </QueryClientProvider>
  </StrictMode>,
);
