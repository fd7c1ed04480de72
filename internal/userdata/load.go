package userdata

import "context"

// Input is everything that configures a machine.
type Input struct {
	Image Image
	// PlatformConfig is cloud-config from the platform itself. It needs no header.
	PlatformConfig []byte
	// VendorData is in rising order of precedence.
	VendorData [][]byte
	UserData   []byte
	// Name is what findings call the user-data. The default is "user-data".
	Name     string
	Instance Instance
	// Fetch gets the URL of an #include. If it is nil, includes are left out
	// with a warning.
	Fetch func(ctx context.Context, url string, once bool) ([]byte, error)
}
