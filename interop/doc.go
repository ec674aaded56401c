// Package interop tests the real binary against clients, servers and test suites
// that others wrote. It needs Node 24 and `npm ci` in this folder.
package interop
