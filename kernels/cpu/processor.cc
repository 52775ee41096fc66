#include "shardwright/kernels/cpu/processor.h"

#include "oneapi/dnnl/dnnl.h"

namespace shardwright::cpu {
namespace {

bool Has(dnnl_cpu_isa_t isa) {
  return (dnnl_get_effective_cpu_isa() & isa) == isa;
}

}  // namespace

bool HasAvx2() { return Has(dnnl_cpu_isa_avx2); }
bool HasAvx512() { return Has(dnnl_cpu_isa_avx512_core); }
bool HasBf16Dots() { return Has(dnnl_cpu_isa_avx512_core_bf16); }
bool HasBf16Loads() { return Has(dnnl_cpu_isa_avx2_vnni_2); }
bool HasAmx() { return Has(dnnl_cpu_isa_avx512_core_amx); }

}  // namespace shardwright::cpu
