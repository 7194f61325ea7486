package httpcache

import "strings"

// acceptsGzip reports whether an Accept-Encoding field allows gzip (RFC 9110, 12.5.3).
func acceptsGzip(lines []string) bool {
	if len(lines) > 0 && (lines[0] == "gzip" || strings.HasPrefix(lines[0], "gzip,")) {
		return true // what every browser sends
	}
	wildcard := false
	for member := range Members(lines) {
		coding, weight, _ := strings.Cut(member, ";")
		switch coding = strings.TrimSpace(coding); {
		case strings.EqualFold(coding, "gzip"):
			return !isZeroWeight(weight)
		case coding == "*":
			wildcard = !isZeroWeight(weight)
		}
	}
	return wildcard
}

func isZeroWeight(weight string) bool {
	_, value, ok := strings.Cut(weight, "=")
	return ok && strings.Trim(value, "0. \t") == ""
}

// Compressible reports whether content of this type usually shrinks.
func Compressible(contentType string) bool {
	media := mediaType(contentType)
	for _, suffix := range []string{"json", "xml", "javascript", "yaml", "/wasm", "/ttf", "/otf"} {
		if strings.HasSuffix(media, suffix) {
			return true
		}
	}
	return strings.HasPrefix(media, "text/")
}

// Structured reports whether content of this type is an API's data.
func Structured(contentType string) bool {
	media := mediaType(contentType)
	return strings.HasPrefix(media, "application/") && (strings.HasSuffix(media, "json") || strings.HasSuffix(media, "xml"))
}

// Endless reports whether content of this type is a stream of events.
func Endless(contentType string) bool {
	media := mediaType(contentType)
	return media == "text/event-stream" || media == "multipart/x-mixed-replace" || strings.HasPrefix(media, "application/grpc")
}

func mediaType(contentType string) string {
	media, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(media))
}
