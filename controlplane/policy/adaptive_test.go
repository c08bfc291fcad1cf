package policy

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func adaptivePool(section string) string {
	return "pools: {main: {limits: {concurrency: 8}, adaptive: " + section + "}}" + oneTenant
}

func TestAdaptiveSectionIsRead(t *testing.T) {
	assert.Equal(t, &Adaptive{Floor: 0.1}, parsed(t, adaptivePool("{}")).Pools[0].Adaptive)

	adaptive := parsed(t, adaptivePool("{metrics: ['http://a/metrics', 'http://b/metrics'], floor: 25%}")).Pools[0].Adaptive
	require.Len(t, adaptive.Metrics, 2)
	assert.Equal(t, "http://a/metrics", adaptive.Metrics[0].String())
	assert.Equal(t, 0.25, adaptive.Floor)
}

func TestAdaptiveMistakesNameTheFix(t *testing.T) {
	for text, want := range map[string]string{
		"pools: {main: {adaptive: {}}}" + oneTenant:                                                     "add `limits: {concurrency: 64}`",
		"pools: {main: {adaptive: {}, limits: {tokens: {rate: 1M/m, algorithm: sliding}}}}" + oneTenant: "has neither",
		adaptivePool("{floor: 0%}"):                                                                     "like 10%",
		adaptivePool("{floor: 0.5}"):                                                                    "like 10%",
		adaptivePool("{metrics: 'http://me:hunter2@a/metrics'}"):                                        "like http://127.0.0.1:8000/metrics",
		adaptivePool("{metrics: ['http://a/m', 'http://a/m']}"):                                         "is repeated",
	} {
		message := refusal(t, text)
		assert.Contains(t, message, want)
		assert.NotContains(t, message, "hunter2")
	}
}
