package files

import (
	"testing"

	"github.com/landfall-agent/landfall/internal/modules/moduletest"
)

func TestWriteMetadataTakesTheFirstValueThatIsOneLine(t *testing.T) {
	s := moduletest.New(t)
	s.Instance.Meta = map[string]any{
		"meta_data": map[string]any{"services": map[string]any{"domain": "amazonaws.com.cn", "bad": "a\nb"}, "ami-launch-index": 0},
		"dynamic":   map[string]any{"instance-identity": map[string]any{"document": map[string]any{"region": "cn-north-1"}}},
	}
	s.Run(planWriteMetadata, `write_metadata:
  - {path: /vars/region, data: [{identity: region}, default]}
  - {path: /vars/domain, data: [{identity: absent}, {metadata: services/domain}, amazonaws.com]}
  - {path: /vars/index, data: [{metadata: ami-launch-index}]}
  - {path: /vars/other, data: [{metadata: services}, {metadata: services/bad}, {metadata: services/domain/deeper}, fallback]}
  - {path: /vars/none, data: [{metadata: absent}]}
`)
	for name, want := range map[string]string{"region": "cn-north-1", "domain": "amazonaws.com.cn", "index": "0", "other": "fallback"} {
		s.Want("/vars/"+name, want)
	}
	s.WantNo("/vars/none")
}
