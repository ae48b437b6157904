package resource

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/maprun/maprun/internal/config"
	"github.com/maprun/maprun/internal/rawjson"
)

// parseRequest reads the parameters of http:invoke.
func parseRequest(input []byte) (request *http.Request, connection string, err error) {
	p := readParameters(input, "ApiEndpoint", "Method", "InvocationConfig", "Authentication",
		"Headers", "QueryParameters", "RequestBody", "Transform")
	endpoint := p.required("ApiEndpoint")
	p.required("Method")
	method := p.oneOf("Method", "GET", "POST", "PUT", "DELETE", "PATCH", "OPTIONS", "HEAD")
	for _, name := range []string{"InvocationConfig", "Authentication"} {
		nested := readParameters(p.values[name], "ConnectionArn")
		connection = cmp.Or(connection, nested.text("ConnectionArn"))
		p.adopt(name, nested)
	}
	if connection == "" {
		p.failf("InvocationConfig.ConnectionArn is required; give the name of a connection in the config")
	}
	body, contentType := requestBody(p)
	header, query := requestHeaders(p), requestQuery(p)
	if _, err := config.ParseURL(endpoint); err != nil {
		p.failf("ApiEndpoint: %w", err)
	}
	if p.err != nil {
		return nil, "", p.err
	}
	if request, err = http.NewRequest(method, endpoint, bytes.NewReader(body)); err != nil {
		return nil, "", err
	}
	// A space, as States.Format may leave, would break the request line.
	request.URL.RawQuery = strings.ReplaceAll(joinQuery(request.URL.RawQuery, query), " ", "%20")
	request.Header = header
	if body != nil && header.Get("Content-Type") == "" {
		header.Set("Content-Type", contentType)
	}
	if header.Get("User-Agent") == "" {
		header.Set("User-Agent", "maprun")
	}
	return request, connection, nil
}

func joinQuery(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + "&" + second
}

// barredHeaders are those that Step Functions does not let a definition set.
var barredHeaders = strings.Fields(`a-im accept-charset accept-datetime accept-encoding authorization cache-control
	connection content-encoding content-md5 date expect forwarded from host http2-settings if-match if-modified-since
	if-none-match if-range if-unmodified-since max-forwards origin pragma proxy-authorization referer server te
	trailer transfer-encoding upgrade via warning`)

func isBarred(header string) bool {
	header = strings.ToLower(header)
	return slices.Contains(barredHeaders, header) || strings.HasPrefix(header, "x-forwarded-") ||
		strings.HasPrefix(header, "x-amz-") || strings.HasPrefix(header, "x-amzn-")
}

func requestHeaders(p *parameters) http.Header {
	header := http.Header{}
	object := p.values["Headers"]
	if object != nil && object[0] != '{' {
		p.failf("Headers must be an object")
	}
	for name, value := range rawjson.Members(object) {
		if isBarred(name) {
			p.failf("a definition may not set the header %s; set it in the connection, in the config", name)
		}
		values := [][]byte{value}
		if value[0] == '[' {
			values = slices.Collect(rawjson.Elements(value))
		}
		for _, value := range values {
			text := bare(value)
			if strings.ContainsAny(name+text, "\r\n\x00") {
				p.failf("the header %q holds a line break or a NUL", name)
			}
			header.Add(name, text)
		}
	}
	return header
}

func requestQuery(p *parameters) string {
	value := p.values["QueryParameters"]
	if value == nil || value[0] == '{' {
		return encodeForm(value, "REPEAT")
	}
	query, err := url.ParseQuery(strings.TrimPrefix(p.text("QueryParameters"), "?"))
	if err != nil {
		p.failf("QueryParameters: %w", err)
	}
	return query.Encode()
}

// requestBody returns a string as it is, and anything else as JSON or as a form.
func requestBody(p *parameters) (body []byte, contentType string) {
	transform := readParameters(p.values["Transform"], "RequestBodyEncoding", "RequestEncodingOptions")
	options := readParameters(transform.values["RequestEncodingOptions"], "ArrayFormat")
	arrays := options.oneOf("ArrayFormat", "INDICES", "REPEAT", "COMMAS", "BRACKETS")
	isForm := transform.oneOf("RequestBodyEncoding", "NONE", "URL_ENCODED") == "URL_ENCODED"
	transform.adopt("RequestEncodingOptions", options)
	p.adopt("Transform", transform)

	contentType = "application/json; charset=UTF-8"
	if isForm {
		contentType = "application/x-www-form-urlencoded"
	}
	switch body = p.values["RequestBody"]; {
	case body == nil:
	case body[0] == '"':
		body = []byte(bare(body))
	case isForm && body[0] == '{':
		body = []byte(encodeForm(body, arrays))
	case isForm:
		p.failf("a URL_ENCODED RequestBody must be an object or a string")
	}
	return body, contentType
}

// encodeForm writes an object as a query, in order. A nested field is named a[b].
func encodeForm(object []byte, arrays string) string {
	var pairs []string
	var add func(name string, value []byte)
	add = func(name string, value []byte) {
		switch {
		case value[0] == '{':
			for field, value := range rawjson.Members(value) {
				add(name+"["+field+"]", value)
			}
		case value[0] == '[' && arrays == "COMMAS":
			var texts []string
			for element := range rawjson.Elements(value) {
				texts = append(texts, url.QueryEscape(bare(element)))
			}
			pairs = append(pairs, url.QueryEscape(name)+"="+strings.Join(texts, ","))
		case value[0] == '[':
			for i, element := range slices.Collect(rawjson.Elements(value)) {
				switch arrays {
				case "INDICES":
					add(name+"["+strconv.Itoa(i)+"]", element)
				case "BRACKETS":
					add(name+"[]", element)
				default:
					add(name, element)
				}
			}
		case string(value) == "null":
			pairs = append(pairs, url.QueryEscape(name)+"=")
		default:
			pairs = append(pairs, fmt.Sprint(url.QueryEscape(name), "=", url.QueryEscape(bare(value))))
		}
	}
	for name, value := range rawjson.Members(object) {
		add(name, value)
	}
	return strings.Join(pairs, "&")
}
