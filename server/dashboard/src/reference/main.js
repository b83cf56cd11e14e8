import SwaggerUI from "swagger-ui-dist/swagger-ui-es-bundle.js";
import "swagger-ui-dist/swagger-ui.css";

// With a validator, the page would tell another host this registry's address.
SwaggerUI({
  url: "openapi.json",
  dom_id: "#reference",
  deepLinking: true,
  validatorUrl: null,
  // As in the dashboard, no answer may stay on the browser's disk.
  requestInterceptor: (request) => Object.assign(request, { cache: "no-store" }),
});
