# Envoy with weir as its external processor. See docs/envoy.md.
static_resources:
  listeners:
    - name: llm
      address: {socket_address: {address: 0.0.0.0, port_value: 8080}}
      # Envoy answers 413 to a larger body. weir takes no message over 2 MiB.
      per_connection_buffer_limit_bytes: 2000000
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: llm
                # These two make source.address the real peer, and leave X-Forwarded-For as it came.
                use_remote_address: true
                skip_xff_append: true
                stream_idle_timeout: 600s
                http_filters:
                  - name: envoy.filters.http.ext_proc
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
                      grpc_service:
                        envoy_grpc: {cluster_name: weir}
                        # Remove this if you add xff_num_trusted_hops or the PROXY protocol.
                        initial_metadata: [{key: weir-source-is-peer, value: "true"}]
                      request_attributes: [source.address, destination.address, connection.id]
                      allow_mode_override: true
                      message_timeout: 5s
                      max_message_timeout: 3600s # lets weir extend the timeout of a request that waits
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                route_config:
                  request_headers_to_remove: [weir-pool]
                  virtual_hosts:
                    - name: llm
                      domains: ["*"]
                      routes:
                        # One route for each pool of the policy.
                        - match:
                            prefix: /
                            headers: [{name: weir-pool, string_match: {exact: main}}]
                          route: {cluster: main, timeout: 0s}
                        - match: {prefix: /}
                          direct_response:
                            status: 503
                            body: {inline_string: "Envoy has no route for the pool that weir chose.\n"}
  clusters:
    - name: weir
      connect_timeout: 1s
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      # Each request in flight is one to weir, and the default allows 1,024.
      circuit_breakers: {thresholds: [{max_requests: 100000, max_pending_requests: 100000}]}
      load_assignment:
        cluster_name: weir
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {pipe: {path: /run/weir/gateways.sock}}}
    - name: main
      connect_timeout: 5s
      load_assignment:
        cluster_name: main
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8000}}}
