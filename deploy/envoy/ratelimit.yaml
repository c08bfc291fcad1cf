# Envoy with weir as its rate limit service. See docs/envoy.md.
static_resources:
  listeners:
    - name: llm
      address: {socket_address: {address: 0.0.0.0, port_value: 8080}}
      per_connection_buffer_limit_bytes: 32000000
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: llm
                use_remote_address: true
                stream_idle_timeout: 600s
                http_filters:
                  # Keeps the tenant's key for the report, by when the route has replaced the header.
                  - name: envoy.filters.http.header_to_metadata
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.header_to_metadata.v3.Config
                      request_rules:
                        - header: authorization
                          on_header_present: {metadata_namespace: llm, key: key}
                  # Reads the model of a request, and the usage of an answer that is not streamed.
                  - name: envoy.filters.http.json_to_metadata
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.json_to_metadata.v3.JsonToMetadata
                      request_rules:
                        rules:
                          - selectors: [{key: model}]
                            on_present: {metadata_namespace: llm, key: model, type: STRING}
                      response_rules:
                        rules:
                          - selectors: [{key: usage}, {key: prompt_tokens}]
                            on_present: {metadata_namespace: llm, key: input, type: NUMBER}
                          - selectors: [{key: usage}, {key: completion_tokens}]
                            on_present: {metadata_namespace: llm, key: output, type: NUMBER}
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: weir
                      timeout: 1s
                      failure_mode_deny: true # weir is also what checks the key
                      enable_x_ratelimit_headers: DRAFT_VERSION_03
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service: {envoy_grpc: {cluster_name: weir}}
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                route_config:
                  virtual_hosts:
                    - name: llm
                      domains: ["*"]
                      routes:
                        # Without the header Envoy would make no descriptor, and ask nobody.
                        - match:
                            prefix: /v1/
                            headers: [{name: authorization, string_match: {prefix: "Bearer ", ignore_case: true}}]
                          route: {cluster: main, timeout: 0s}
                          request_headers_to_remove: [accept-encoding]
                          # This replaces the tenant's key. Put the model server's own here.
                          request_headers_to_add:
                            - header: {key: authorization, value: Bearer none}
                              append_action: OVERWRITE_IF_EXISTS_OR_ADD
                          typed_per_filter_config:
                            envoy.filters.http.ratelimit:
                              "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
                              rate_limits:
                                - actions:
                                    - request_headers: {header_name: authorization, descriptor_key: key}
                                    - &model
                                      metadata:
                                        descriptor_key: model
                                        metadata_key: {key: llm, path: [{key: model}]}
                                        skip_if_absent: true
                                - apply_on_stream_done: true
                                  hits_addend: {format: "%DYNAMIC_METADATA(llm:input)%"}
                                  actions:
                                    - &key
                                      metadata:
                                        descriptor_key: key
                                        metadata_key: {key: llm, path: [{key: key}]}
                                    - *model
                                    - generic_key: {descriptor_key: tokens, descriptor_value: input}
                                - apply_on_stream_done: true
                                  hits_addend: {format: "%DYNAMIC_METADATA(llm:output)%"}
                                  actions:
                                    - *key
                                    - *model
                                    - generic_key: {descriptor_key: tokens, descriptor_value: output}
                        - match: {prefix: /v1/}
                          direct_response:
                            status: 401
                            body: {inline_string: "Send the API key in the header Authorization: Bearer KEY.\n"}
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
