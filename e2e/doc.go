// Package e2e tests Legate through its real binary, with nothing but Go.
package e2e
