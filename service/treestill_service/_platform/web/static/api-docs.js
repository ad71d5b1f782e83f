// Without a null validatorUrl, Swagger UI would send the spec's address to a public validator.
SwaggerUIBundle({ url: "openapi.json", dom_id: "#api-docs", validatorUrl: null, deepLinking: true });
