// Command demo is the worker of "make demo". It reads one order as JSON, and
// prints its total in euros by the exchange rates in the file that it is given.
package main

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math/big"
	"os"
)

// An order is a row of orders.csv. Every cell of a CSV arrives as a string.
type order struct{ Quantity, Price, Currency string }

func main() {
	if len(os.Args) != 2 {
		fail("Usage", "give the file of exchange rates")
	}
	var o order
	if err := json.NewDecoder(os.Stdin).Decode(&o); err != nil {
		fail("BadOrder", err.Error())
	}
	total := big.NewRat(1, 1)
	for _, text := range []string{o.Quantity, o.Price, rate(os.Args[1], o.Currency)} {
		factor, ok := new(big.Rat).SetString(text)
		if !ok {
			fail("BadNumber", fmt.Sprintf("%q is not a number", text))
		}
		total.Mul(total, factor)
	}
	fmt.Printf(`{"euros": %s}`+"\n", total.FloatString(2))
}

// rate returns the worth in euros of one unit of the currency.
func rate(path, currency string) string {
	file, err := os.Open(path)
	if err != nil {
		fail("BadRates", err.Error())
	}
	defer file.Close()
	reader := csv.NewReader(file)
	reader.FieldsPerRecord = 2
	rows, err := reader.ReadAll()
	if err != nil {
		fail("BadRates", err.Error())
	}
	for _, row := range rows {
		if row[0] == currency {
			return row[1]
		}
	}
	fail("UnknownCurrency", "there is no exchange rate for "+currency)
	return ""
}

// fail names the error, so that maprun can group it and a Retry or Catch can match it.
func fail(name, message string) {
	if err := json.NewEncoder(os.Stdout).Encode(map[string]string{"errorType": name, "errorMessage": message}); err != nil {
		fmt.Fprintln(os.Stderr, message)
	}
	os.Exit(1)
}
