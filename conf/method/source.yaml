name: source
_target_: tta.methods.source.Source
