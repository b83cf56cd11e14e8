import { readFileSync } from "node:fs";
import { defineConfig } from "vite";

const registry = process.env.APPLE_URL ?? "http://127.0.0.1:8000";

// Vite gathers the licences of the code. These are those of the fonts, and of what Swagger holds.
const NOTICES = {
  "inter.txt": "@fontsource-variable/inter/LICENSE",
  "newsreader.txt": "@fontsource-variable/newsreader/LICENSE",
  "swagger.txt": "swagger-ui-dist/NOTICE",
  "swagger-libraries.txt": "swagger-ui-dist/swagger-ui-es-bundle.js.LICENSE.txt",
};
const notices = {
  name: "notices",
  generateBundle() {
    for (const [name, path] of Object.entries(NOTICES)) {
      const source = readFileSync(new URL(`node_modules/${path}`, import.meta.url));
      this.emitFile({ type: "asset", fileName: `licenses/${name}`, source });
    }
  },
};

export default defineConfig({
  plugins: [notices],
  base: "./",
  resolve: { tsconfigPaths: true },
  server: { proxy: { "/v1": registry, "/openapi.json": registry } },
  build: {
    outDir: "../apple_server/dashboard/bundle",
    emptyOutDir: true,
    assetsInlineLimit: 0,
    cssTarget: ["chrome123", "firefox120", "safari17.5"],
    license: { fileName: "licenses/libraries.md" },
    modulePreload: { polyfill: false },
    reportCompressedSize: false,
    chunkSizeWarningLimit: 2000,
    rolldownOptions: {
      checks: { moduleLevelDirective: false },
      input: ["index.html", "docs.html"],
      // The bundle is committed, so the libraries lie in files that a change of ours leaves alone.
      output: {
        codeSplitting: {
          groups: [
            { name: "swagger", test: /node_modules\/swagger-ui-dist/, priority: 1 },
            { name: "libraries", test: /node_modules\/(?!lucide-react)/ },
          ],
        },
      },
    },
  },
});
