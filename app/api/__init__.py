"""The HTTP layer: routes, schemas, errors, middleware and the web pages."""
