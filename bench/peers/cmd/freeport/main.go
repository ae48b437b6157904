// Command freeport prints an unused loopback TCP port.
package main

import (
	"fmt"
	"net"

	"github.com/maprun/maprun/bench/peers/internal/bench"
)

func main() {
	l := bench.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	fmt.Println(l.Addr().(*net.TCPAddr).Port)
}
