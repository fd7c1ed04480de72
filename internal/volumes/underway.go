package volumes

// IsUnderway reports whether a volume's first mount has yet to succeed or fail, as one
// over the network may long after Settle.
func (m *Manager) IsUnderway(name string) bool {
	v := m.named(name)
	return v != nil && m.holds(v.underway)
}
