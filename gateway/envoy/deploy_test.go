package envoy

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_to_metadata/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/json_to_metadata/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
)

func TestConfigurationsAreValidDownToTheirTypedConfigs(t *testing.T) {
	for file, filter := range map[string]protoreflect.Name{"ext_proc.yaml": "ExternalProcessor", "ratelimit.yaml": "RateLimitPerRoute"} {
		t.Run(file, func(t *testing.T) {
			text, err := os.ReadFile(filepath.Join("../../deploy/envoy", file))
			require.NoError(t, err)
			var tree map[string]any
			require.NoError(t, yaml.Unmarshal(text, &tree))
			text, err = json.Marshal(tree)
			require.NoError(t, err)
			var bootstrap bootstrapv3.Bootstrap
			require.NoError(t, protojson.Unmarshal(text, &bootstrap))

			// ValidateAll stops at an Any, which Range opens.
			var validated []protoreflect.Name
			require.NoError(t, protorange.Range(bootstrap.ProtoReflect(), func(path protopath.Values) error {
				if message, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
					if v, ok := message.Interface().(interface{ ValidateAll() error }); ok {
						validated = append(validated, message.Descriptor().Name())
						return v.ValidateAll()
					}
				}
				return nil
			}))
			assert.Contains(t, validated, filter)
		})
	}
}
