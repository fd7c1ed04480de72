package tunnel

// MaxSecret is the most bytes that a controller keeps under one name.
const MaxSecret = 64 << 10

// SecretRequest asks for a secret of the node, or of its group. It stands until the value
// has been sent, it is withdrawn, or the tunnel ends.
type SecretRequest struct {
	Name string `json:"name"`
	// ForVolume says that the value is to be a volume's key.
	ForVolume bool `json:"for_volume,omitempty"`
}

// SecretAnswer has the value for a request, or else why that has to wait.
type SecretAnswer struct {
	SecretRequest
	Value   []byte   `json:"value,omitempty"`
	Problem *Problem `json:"problem,omitempty"`
}
