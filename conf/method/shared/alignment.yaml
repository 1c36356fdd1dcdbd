# @package method
# Schneider et al. (2020) replace every layer's statistics, given a large enough pool.
alignment:
  strength: ${tuned:alignment.strength,1.0}
  frozen_strength: 0
  depth: ${tuned:alignment.depth,1.0}
  ramp: ${tuned:alignment.ramp,null}
