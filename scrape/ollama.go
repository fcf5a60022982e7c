package scrape

import "github.com/tidwall/gjson"

var ollama = kind{name: KindOllama, probe: probeOllama}

func probeOllama(ask *asker) facts {
	reply := ask.get("/api/ps")
	loaded := reply.Field("models")
	found := facts{reply: reply, recognised: reply.OK() && loaded.Exists()}
	if !found.recognised {
		return found
	}
	found.models = []Model{}
	for _, model := range loaded.Array() {
		found.models = append(found.models, Model{
			Name:        name(model.Get("name")),
			Loaded:      true,
			ContextSize: positive(model.Get("context_length")),
			MemoryBytes: byteCount(model.Get("size")),
			VRAMBytes:   byteCount(model.Get("size_vram")),
		})
	}
	found.build = name(ask.get("/api/version").Field("version"))
	return found
}

func byteCount(value gjson.Result) *int64 {
	if value.Type != gjson.Number {
		return nil
	}
	return new(value.Int())
}
