# The losses' weights are those of Saito et al. (2019). The rates are for Adam and a trained start,
# which the paper does not have.
name: strong_weak
_target_: tta.methods.strong_weak.StrongWeak
whole_pool: true  # Otherwise it takes a budget, like the other methods.
epochs: ${tuned:strong_weak.epochs,10}
lr: ${tuned:strong_weak.lr,2.0e-5}
critic_lr: 3.0e-4
weight: 1  # The paper has 0.1 for Sim10k.
gamma: 5
reversal: 1
scales: [0.75, 1.25]
