// Package verify checks, in your own server, the tokens that Legate sends to it.
package verify
