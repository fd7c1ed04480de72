// Package layers owns reading and merging: it turns user-data, vendor-data and the
// image's files, with their MIME parts, includes and templates, into one tree each.
// It leaves what the keys mean to package userdata.
package layers
