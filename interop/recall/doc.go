// Package recall measures how well the compact endpoint's search finds tools of
// real servers. It needs their packages, so it runs only on request:
//
//	npm ci --prefix interop/recall && go test -tags recall -v ./interop/recall
package recall
