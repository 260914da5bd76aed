package broker

import "github.com/robustgd/robustgd/transport"

// SetModel adds or changes a model. Its lanes must have their subscribers already, and those that it had before must
// keep them. If its reference changes, relays are cut, and get their new permissions as they connect again.
func (b *Broker) SetModel(m Model) error {
	var relays []string
	u := b.users
	u.mu.Lock()
	if u.references[m.Name] != m.Reference {
		if u.references[m.Name] = m.Reference; m.Reference == "" {
			delete(u.references, m.Name)
		}
		for name, e := range u.enrolled {
			if e.Role == transport.RoleRelay {
				relays = append(relays, name)
			}
		}
	}
	u.mu.Unlock()
	for _, name := range relays {
		b.disconnect(name)
	}
	return b.mapLanes(m)
}
