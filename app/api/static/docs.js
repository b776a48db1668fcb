// The URL is relative, so that the page works under a path prefix.
SwaggerUIBundle({ dom_id: "#swagger-ui", url: "openapi.json", deepLinking: true, validatorUrl: null });
