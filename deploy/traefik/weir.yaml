http:
  routers:
    model:
      rule: PathPrefix(`/`)
      middlewares: [weir]
      service: model
  middlewares:
    weir:
      forwardAuth:
        address: http://127.0.0.1:7080/v1/auth
        # With true, a client could name another path than the one that it asks for.
        trustForwardHeader: false
        # Each replaces the client's. weir answers with no key, so the tenant's stops here.
        authResponseHeaders: [Weir-Tenant, Authorization, X-Api-Key, Api-Key]
  services:
    model:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:8000
