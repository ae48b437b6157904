// Command lambda is an AWS Lambda handler that finds mistyped bank account numbers.
// It knows nothing of maprun.
package main

import (
	"context"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"github.com/aws/aws-lambda-go/lambda"
)

type batch struct {
	Items []struct {
		Employee string `json:"employee"`
		IBAN     string `json:"iban"`
	}
}

type report struct {
	Checked int      `json:"checked"`
	Invalid []string `json:"invalid"` // employees
}

func main() { lambda.Start(check) }

func check(_ context.Context, b batch) (report, error) {
	r := report{Checked: len(b.Items), Invalid: []string{}}
	for _, account := range b.Items {
		if !isIBAN(account.IBAN) {
			r.Invalid = append(r.Invalid, account.Employee)
		}
	}
	return r, nil
}

var shape = regexp.MustCompile(`^[A-Z]{2}[0-9]{2}[A-Z0-9]{11,30}$`)

// isIBAN tests the check digits: with the first four characters moved to the end,
// and A to Z read as 10 to 35, the number leaves 1 when divided by 97.
func isIBAN(text string) bool {
	text = strings.ToUpper(strings.ReplaceAll(text, " ", ""))
	if !shape.MatchString(text) {
		return false
	}
	var digits []byte
	for _, c := range text[4:] + text[:4] {
		value, _ := strconv.ParseInt(string(c), 36, 0) // the shape allows nothing else
		digits = strconv.AppendInt(digits, value, 10)
	}
	n, _ := new(big.Int).SetString(string(digits), 10)
	return n.Mod(n, big.NewInt(97)).Int64() == 1
}
