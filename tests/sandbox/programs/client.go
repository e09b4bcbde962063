package main

import (
	"log"
	"net/http"
	"strings"
)

func main() {
	body := `{"model": "gpt-x", "messages": [{"role": "user", "content": "client:go"}]}`
	url := "https://openrouter.ai/api/v1/chat/completions"
	reply, err := http.Post(url, "application/json", strings.NewReader(body))
	if err != nil || reply.StatusCode != http.StatusOK {
		log.Fatal(err, reply)
	}
}
