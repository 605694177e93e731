package render

import (
	"encoding/json"
	"io"
)

// WriteJSON writes value as one line of JSON, with its unsafe runes escaped.
func WriteJSON(w io.Writer, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, encodedJSONEscaper.escape(string(encoded))+"\n")
	return err
}
