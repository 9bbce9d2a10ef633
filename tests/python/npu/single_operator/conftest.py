"""torch_npu with JIT and private formats on, and HF32 off. Without aclnn the emulator runs its eager ops only so."""

import eager

eager.configure()
