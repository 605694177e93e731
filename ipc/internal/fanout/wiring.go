package fanout

// wire sets up each part, and gives it the others that it calls. The store must be open.
func (f *Fanout) wire() {
	f.wireMemory()
	f.wireSubscribers()
	f.wireSending()
	f.wireGroups()
	f.wireHistory()
}

func (f *Fanout) wireMemory() {
	f.Lender = Lender{
		evictor:   evictor{store: &f.store, links: &f.Links},
		config:    &f.config,
		phase:     &f.phase,
		store:     &f.store,
		history:   &f.history,
		decay:     &f.Decay,
		shortages: &f.Shortages,
		links:     &f.Links,
		groups:    &f.Groups,
		writer:    &f.Writer,
		backlog:   &f.Backlog,
	}
	f.Shortages = Shortages{
		config:  &f.config,
		store:   &f.store,
		history: &f.history,
		links:   &f.Links,
		groups:  &f.Groups,
		writer:  &f.Writer,
	}
	f.Decay = Decay{
		config:  &f.config,
		store:   &f.store,
		history: &f.history,
		links:   &f.Links,
		writer:  &f.Writer,
	}
}

func (f *Fanout) wireSubscribers() {
	f.Targets = Targets{
		config:        &f.config,
		phase:         &f.phase,
		links:         &f.Links,
		unlinkedRings: &f.UnlinkedRings,
		router:        &f.Router,
		groups:        &f.Groups,
		redeliverer:   &f.Redeliverer,
		replayer:      &f.replayer,
		searches:      &f.Searches,
	}
	f.Targets.reset()
	f.UnlinkedRings = UnlinkedRings{
		config:      &f.config,
		targets:     &f.Targets,
		links:       &f.Links,
		router:      &f.Router,
		writer:      &f.Writer,
		redeliverer: &f.Redeliverer,
		drops:       &f.drops,
		replayer:    &f.replayer,
	}
	f.Links = Links{
		config:      &f.config,
		phase:       &f.phase,
		store:       &f.store,
		targets:     &f.Targets,
		router:      &f.Router,
		writer:      &f.Writer,
		backlog:     &f.Backlog,
		redeliverer: &f.Redeliverer,
		drops:       &f.drops,
	}
}

func (f *Fanout) wireSending() {
	f.Topics = newDictionary(f.store.chunks, f.config.Key)
	f.Router = Router{
		config:        &f.config,
		phase:         &f.phase,
		targets:       &f.Targets,
		unlinkedRings: &f.UnlinkedRings,
		links:         &f.Links,
		groups:        &f.Groups,
		writer:        &f.Writer,
		searches:      &f.Searches,
	}
	f.Router.reset()
	f.Writer = Writer{
		payloads:    f.store.payloads,
		config:      &f.config,
		store:       &f.store,
		topics:      &f.Topics,
		router:      &f.Router,
		links:       &f.Links,
		backlog:     &f.Backlog,
		history:     &f.history,
		balancer:    &f.balancer,
		redeliverer: &f.Redeliverer,
	}
	f.Backlog = Backlog{
		config:        &f.config,
		store:         &f.store,
		writer:        &f.Writer,
		links:         &f.Links,
		unlinkedRings: &f.UnlinkedRings,
		history:       &f.history,
		balancer:      &f.balancer,
		redeliverer:   &f.Redeliverer,
		drops:         &f.drops,
	}
	f.Flushes = Flushes{store: &f.store, links: &f.Links, groups: &f.Groups}
}

func (f *Fanout) wireGroups() {
	f.Groups = Groups{
		emptySince: map[string]uint64{},
		config:     &f.config,
		store:      &f.store,
		links:      &f.Links,
		writer:     &f.Writer,
	}
	f.balancer = balancer{
		config:  &f.config,
		targets: &f.Targets,
		links:   &f.Links,
		writer:  &f.Writer,
	}
	f.Redeliverer = Redeliverer{
		config:   &f.config,
		phase:    &f.phase,
		store:    &f.store,
		groups:   &f.Groups,
		balancer: &f.balancer,
		drops:    &f.drops,
		links:    &f.Links,
		writer:   &f.Writer,
		backlog:  &f.Backlog,
	}
	f.drops = dropLog{config: &f.config}
}

func (f *Fanout) wireHistory() {
	f.history = history{depth: f.config.History, store: &f.store, decay: &f.Decay}
	f.replayer = replayer{
		history:     &f.history,
		links:       &f.Links,
		writer:      &f.Writer,
		backlog:     &f.Backlog,
		redeliverer: &f.Redeliverer,
	}
	f.Searches = Searches{
		config:   &f.config,
		history:  &f.history,
		replayer: &f.replayer,
		backlog:  &f.Backlog,
	}
}
