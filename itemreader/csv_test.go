package itemreader_test

import (
	"strings"
	"testing"
)

const twoRows = `{"a":"1","b":"2"} {"a":"3","b":"4"}`

func given(names ...string) config {
	return config{InputType: "CSV", CSVHeaderLocation: "GIVEN", CSVHeaders: names}
}

func separatedBy(name string) config { return config{InputType: "CSV", CSVDelimiter: name} }

func TestCSVLayouts(t *testing.T) {
	checkFiles(t, false, []fileCase{
		{"semicolons", asCSV, "a;b\n1;2\n3;4\n", twoRows},
		{"tabs", asCSV, "a\tb\n1\t2\n3\t4\n", twoRows},
		{"pipes", asCSV, "a|b\n1|2\n3|4\n", twoRows},
		{"spaces", separatedBy("SPACE"), "a b\n1 2\n3 4\n", twoRows},
		{"a comma and a space", asCSV, "a, b\n1, 2\n3,4\n", twoRows},
		{"a comma and a space, quoted", asCSV, "\"a\", \"b\"\n1, \"x, y\"\n3,  4\n", `{"a":"1","b":"x, y"} {"a":"3","b":" 4"}`},
		{"lined up", asCSV, "a,   b\n1,   2\n3,  4\n", twoRows},
		{"no header above numbers", asCSV, "1001\n1002\n", "!line 1...looks like data...--headers"},
		{"no header above addresses", asCSV, "https://a.test/1,x\nhttps://a.test/2,y\n", "!line 1...looks like data"},
		{"numbered columns", asCSV, "0,1\n5,6\n", `{"0":"5","1":"6"}`},
		{"joined files", asCSV, "a,b\n1,2\na,b\n3,4\n", "!line 3...repeats the header"},
		{"a stated comma takes no space", separatedBy("COMMA"), "a, b\n1, 2\n", `{"a":"1"," b":" 2"}`},
		{"one spaced name", asCSV, "a,b, c\n1, 2, 3\n", `{"a":"1","b":" 2"," c":" 3"}`},
		{"quoted semicolons", asCSV, "\"a\";\"b\"\n\"1\";\"2\"\n\"3\";\"4\"\n", twoRows},
		{"sep line", asCSV, "\ufeffsep=;\r\na;b\r\n1;2\r\n3;4\r\n", twoRows},
		{"sep line with another character", asCSV, "sep=^\na^b\n1^2\n3^4\n", twoRows},
		{"sep line against the setting", asTSV, "sep=;\na;b\n", "!line 1...--delimiter"},
		{"rows of separators", asCSV, ";;\n\na;b\n;\n1;2\n\"\";\"\"\n3;4\n;;;\n", twoRows},
		{"padding", asCSV, "a,b,,\n1,2,,\n3,4,,,\n", twoRows},
		{"margins", asCSV, ",,a,b\n,,1,2\n,,3,4\n", twoRows},
		{"an index column", asCSV, ",a\n0,x\n", `{"":"0","a":"x"}`},
		{"decimal commas", asCSV, "a;b, EUR\n1;2,5\n3;4\n", `{"a":"1","b, EUR":"2,5"} {"a":"3","b, EUR":"4"}`},
		{"tabs beside commas", asCSV, "a\tb,c\n1\t2,3\n", `{"a":"1","b,c":"2,3"}`},
		{"two separators fit", asCSV, "a;b,c\n1;2,3\n", "!line 1...--delimiter"},
		{"the setting decides", separatedBy("SEMICOLON"), "a;b,c\n1;2,3\n", `{"a":"1","b,c":"2,3"}`},
		{"the setting is wrong", asTSV, "a,b\n1,2\n", "!line 1...separated by ','...--delimiter"},
		{"one column", asCSV, "a\nx\ny;z\nw\n", `{"a":"x"} {"a":"y;z"} {"a":"w"}`},
		{"one column of lists", separatedBy("COMMA"), "a\nx;y\nz;w\n", `{"a":"x;y"} {"a":"z;w"}`},
		{"one column and an empty row", asCSV, "# of it\n\n1\n2\n", `{"# of it":"1"} {"# of it":"2"}`},
		{"short rows", asCSV, "a,b,c\n1,2\n3\n", `{"a":"1","b":"2","c":""} {"a":"3","b":"","c":""}`},
		{"only a header", asCSV, "a,b\n", ""},
		{"nothing", asCSV, "", ""},
		{"given", given("a", "b"), "1,2,dropped\n3,4\n", twoRows},
		{"given, with semicolons", given("a", "b"), "1,5,0;2\n", `{"a":"1,5,0","b":"2"}`},
		{"given, one column", given("a"), "x;y\n", `{"a":"x;y"}`},
	})
}

func TestCSVTitlesAreNamed(t *testing.T) {
	const named = "!line 1...Sales...SkipLines (--skip-lines)"
	checkFiles(t, false, []fileCase{
		{"above commas", asCSV, "Sales\na,b\n1,2\n", named + " to 1"},
		{"above semicolons", asCSV, "Sales\nMarch\n\na;b\n1;2\n", named + " to 3"},
		{"above tabs", asTSV, "Sales\na\tb\n1\t2\n", named},
		{"with a comma, above semicolons", asCSV, "Sales, March\na;b\n1;2\n", named},
		{"with a comma, above two columns", asCSV, "Sales, March\na,b\n1,2\n", named},
		{"wider than the table", asCSV, "Sales, Q1, final\na,b\nx,y\n", named},
		{"narrower than the table", asCSV, "Sales,2026\na,b,c\n1,2,3\n", named},
		{"padded", asCSV, "Sales,\n,\na,b\n1,2\n", named},
		{"above one column", asCSV, "Sales report\n\nurl\nx\n", named + " to 2"},
		{"a comment above one column", asCSV, "# Sales: March\nurl\nx\n", named},
		{"set off from a table as wide", asCSV, "Sales, March\n\na, b\n1, 2\n", named + " to 2"},
		{"merged cells", asCSV, "Sales,,Costs\na,b,c\n1,2,3\n", named},
		{"centred", asCSV, ",,Sales,\na,b,c,d\n", named},
	})
}

func TestCSVCellsStayAsWritten(t *testing.T) {
	checkFiles(t, false, []fileCase{
		{"ordinary", asCSV, "a,b,c,d\nC:\\new\\table,5\" pipe,007,\"1,200\"\n", `{"a":"C:\\new\\table","b":"5\" pipe","c":"007","d":"1,200"}`},
		{"line breaks", asCSV, "a\n\"1\r\n\n2\r3\"\n", `{"a":"1\r\n\n2\r3"}`},
		{"NUL", asCSV, "name\nx\x00\n", `{"name":"x\u0000"}`},
		{"doubled quotes", asCSV, "a,b\n\"x\"\"y\",x\"\"y\n", `{"a":"x\"y","b":"x\"\"y"}`},
		{"spaces", asCSV, "a,b\n 1 , <2>\n", `{"a":" 1 ","b":" <2>"}`},
		{"unquoted tabs", asTSV, "a\tb\n\"Big\" Al\t\"x\ty\"\n", `{"a":"\"Big\" Al","b":"x\ty"}`},
		{"AWS's escapes on request", config{InputType: "CSV", CSVDialect: "AWS"}, "a;b\nx\\;y;\\\"\n", `{"a":"x;y","b":"\""}`},
	})
}

func TestCSVFaultsNameTheLine(t *testing.T) {
	checkFiles(t, false, []fileCase{
		{"unclosed quote", asCSV, "a,b\n\"1\n\",2\n3,\"4\n5,6\n", "!s3://in/f: line 4...not closed"},
		{"unclosed quote before another", asCSV, "a,b\n1,\"2\n3,\"4\"\n", "!line 2...not closed...line 3"},
		{"backslashed quote", asCSV, "a\n\"x\\\"y\"\n", "!line 2...CSVDialect"},
		{"extra cell", asCSV, "a,b\n1,2\n3,4,5\n", `!line 3...column 3 holds "5"`},
		{"duplicate header", asCSV, "a,b,a\n1,2,3\n", `!line 1..."a" twice...--headers`},
		{"duplicate given header", given("a", "a"), "", "!CSV headers cannot contain duplicates."},
		{"too many cells", asCSV, strings.Repeat("a,", 100_001), "!line 1...100000 cells"},
	})
}

func TestStrictCSVFollowsAWS(t *testing.T) {
	checkFiles(t, true, []fileCase{
		{"doubled quotes", given("a", "b", "c", "d"), `{""k"":1},""x"","","""y"""`, `{"a":"{\"k\":1}","b":"\"x\"","c":"","d":"\"y\""}`},
		{"backslashes", given("a", "b", "c", "d"), `x\,y,d:\\t,d:\tmp,\"hi\"`, `{"a":"x,y","b":"d:\\t","c":"d:tmp","d":"\"hi\""}`},
		{"quotes shield", asCSV, "a\n\"1,\n2\"\n", `{"a":"1,\n2"}`},
		{"blank rows count", asCSV, "a,\n,,\n  \n\n1,2,3\n", `{"a":"","":""} {"a":"  ","":""} {"a":"1","":"2"}`},
		{"always commas", asCSV, "a;b\n1;2\n", `{"a;b":"1;2"}`},
		{"unclosed quote", asCSV, "a\n\"1\n", "!line 2...not closed"},
		{"long header", asCSV, strings.Repeat("a", 10<<10+1), "!10 KiB"},
		{"extensions", config{InputType: "CSV", SkipLines: 1}, "", "!SkipLines...--strict-aws"},
	})
}
