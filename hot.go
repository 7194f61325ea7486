package snowshed

import (
	"context"
	"encoding/json"
	"time"

	"github.com/snowshed/snowshed/middleware"
)

const (
	maxHotPages   = 1024
	shareHotEvery = 5 * time.Second
)

// HotPages returns up to 1,024 of the pages that anonymous clients ask the fleet for most,
// the hottest first. Without Redis they are this instance's own.
func (s *Shield) HotPages(ctx context.Context) []middleware.Page {
	var items []string
	for _, store := range s.stores {
		if items, _ = store.Hot(ctx, maxHotPages); len(items) > 0 {
			break
		}
	}
	if len(items) == 0 {
		items = s.ownHotPages()
	}
	pages := make([]middleware.Page, 0, len(items))
	for _, item := range items {
		var page middleware.Page
		if json.Unmarshal([]byte(item), &page) == nil {
			pages = append(pages, page)
		}
	}
	return pages
}

func (s *Shield) ownHotPages() (items []string) {
	for _, key := range s.responses.HotKeys(maxHotPages) {
		if item, err := json.Marshal(key.Page); err == nil && key.Page != nil {
			items = append(items, string(item))
		}
	}
	return items
}

// shareHotPages also runs once on Close, for the instance that takes this one's place.
func (s *Shield) shareHotPages() {
	for running := true; running; {
		running = sleep(s.life, shareHotEvery)
		if items := s.ownHotPages(); len(items) > 0 {
			for _, store := range s.stores {
				store.ShareHot(items)
			}
		}
	}
}
