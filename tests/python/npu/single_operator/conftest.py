"""torch_npu with JIT and private formats on, and HF32 off. That is how it issues aclop commands on a 910B."""

import eager

eager.configure()
