version: v2
plugins:
  - local: [go, tool, protoc-gen-go]
    out: .
    opt: module=github.com/weir/weir/dpu
  - local: [go, tool, protoc-gen-go-grpc]
    out: .
    opt: module=github.com/weir/weir/dpu
  - local: [go, tool, protoc-gen-go-vtproto]
    out: .
    opt:
      - module=github.com/weir/weir/dpu
      - features=marshal+unmarshal+size
