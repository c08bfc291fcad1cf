version: v2
plugins:
  - local: [go, tool, protoc-gen-go]
    out: .
    opt: module=github.com/weir/weir/controlplane/api
  - local: [go, tool, protoc-gen-go-grpc]
    out: .
    opt: module=github.com/weir/weir/controlplane/api
  # Encodes without reflection, which is most of the cost of a streamed decision.
  - local: [go, tool, protoc-gen-go-vtproto]
    out: .
    opt:
      - module=github.com/weir/weir/controlplane/api
      - features=marshal+unmarshal+size
