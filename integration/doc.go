// Package integration tests the built binary and the S3 store against real
// servers: MinIO in a container, and SeaweedFS from PATH. Run it with
// "make integration".
package integration
