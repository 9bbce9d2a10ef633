//! A graph compiler that lowers whole training graphs to Huawei Ascend operators.
