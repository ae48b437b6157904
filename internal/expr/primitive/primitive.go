// Package primitive holds the functions that intrinsics and JSONata both offer.
package primitive

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"hash"
	"math/rand/v2"
	"strings"

	"github.com/google/uuid"
)

// Algorithms lists what Digest accepts, for error messages.
const Algorithms = "MD5, SHA-1, SHA-256, SHA-384 or SHA-512"

var hashes = map[string]func() hash.Hash{
	"MD5": md5.New, "SHA-1": sha1.New, "SHA-256": sha256.New, "SHA-384": sha512.New384, "SHA-512": sha512.New,
}

// Digest returns a hash in lower-case hex, or false for an unknown algorithm.
func Digest(data []byte, algorithm string) (string, bool) {
	newHash, ok := hashes[algorithm]
	if !ok {
		return "", false
	}
	h := newHash()
	h.Write(data)
	return hex.EncodeToString(h.Sum(nil)), true
}

// DecodeBase64 takes text with or without padding. Bytes that are not UTF-8 become U+FFFD.
func DecodeBase64(s string) (string, error) {
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(s, "=\r\n"))
	return strings.ToValidUTF8(string(data), "\uFFFD"), err
}

// Seeded returns a generator that gives the same numbers for the same seed.
func Seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

// UUID makes a version 4 UUID from two random numbers.
func UUID(random func() uint64) string {
	var id uuid.UUID
	binary.BigEndian.PutUint64(id[:8], random())
	binary.BigEndian.PutUint64(id[8:], random())
	id[6] = id[6]&0x0f | 0x40 // version 4
	id[8] = id[8]&0x3f | 0x80 // the variant of RFC 9562
	return id.String()
}
