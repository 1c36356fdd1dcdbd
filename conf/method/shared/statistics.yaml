# @package method
batch_share: ${tuned:statistics.batch_share,1.0}  # The papers use each batch's own statistics.
