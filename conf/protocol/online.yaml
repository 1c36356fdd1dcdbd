name: online
_target_: tta.protocols.online.OnlineProtocol
reset: domain  # Or never, or before each batch.
order: shuffled  # correlated, mixed, mixed_correlated, gradual or gradual_correlated
dirichlet: null  # For correlated orders: null sorts by class, and smaller values give longer runs.
length: null  # At most this many images of each domain.
