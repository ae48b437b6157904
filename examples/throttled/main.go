// Command throttled is a shipping API that quotes prices, and refuses callers who ask too fast.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/time/rate"
)

var centsPerKilo = map[string]int{"DE": 450, "FR": 620, "GB": 890, "US": 1740}

func main() {
	port := flag.Int("port", 8090, "listen on this port of 127.0.0.1; 0 takes a free one")
	flag.Parse()
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", *port))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("Listening on", listener.Addr())

	mux := http.NewServeMux()
	mux.Handle("GET /v1/quote", throttle(rate.NewLimiter(10, 15), quote))
	log.Fatal((&http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}).Serve(listener))
}

func throttle(limiter *rate.Limiter, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if limiter.Allow() {
			next(w, r)
			return
		}
		fmt.Println("Too fast:", r.URL)
		w.Header().Set("Retry-After", "1")
		http.Error(w, "slow down", http.StatusTooManyRequests)
	}
}

func quote(w http.ResponseWriter, r *http.Request) {
	price, served := centsPerKilo[r.FormValue("country")]
	grams, err := strconv.Atoi(r.FormValue("grams"))
	if !served || err != nil || grams <= 0 || grams > 30_000 {
		http.Error(w, "give a country that we serve, and grams from 1 to 30000", http.StatusBadRequest)
		return
	}
	kilos := (grams + 999) / 1000
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string]int{"cents": kilos * price}) // it fails only if the caller has gone
}
