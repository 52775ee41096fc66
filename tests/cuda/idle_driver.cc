// A libcuda.so.1 with no GPU behind it. Even for a described device, cuDNN
// hands each kernel that it has compiled to the driver. This one takes them, so
// that whole plans can be built, and can run none.

namespace {

// Values of CUresult.
constexpr int kSuccess = 0;
constexpr int kNoDevice = 100;

int Give(void** handle) {
  static char something;
  *handle = &something;
  return kSuccess;
}

}  // namespace

// Each declares only the leading parameters that it uses.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cuGetErrorString(int /*error*/, const char** text) {
  *text = "this driver has no GPU";
  return kSuccess;
}

int cuLibraryLoadData(void** library) { return Give(library); }
int cuLibraryGetKernel(void** kernel) { return Give(kernel); }
int cuLibraryUnload() { return kSuccess; }

// cuDNN takes no driver that lacks one of these.
#define SW_REFUSED(name) \
  int name() { return kNoDevice; }
SW_REFUSED(cuCtxGetCurrent)
SW_REFUSED(cuCtxGetLimit)
SW_REFUSED(cuCtxPopCurrent)
SW_REFUSED(cuCtxPushCurrent)
SW_REFUSED(cuDeviceGet)
SW_REFUSED(cuDeviceGetCount)
SW_REFUSED(cuDriverGetVersion)
SW_REFUSED(cuGetErrorName)
SW_REFUSED(cuInit)
SW_REFUSED(cuKernelGetAttribute)
SW_REFUSED(cuKernelSetAttribute)
SW_REFUSED(cuLaunchCooperativeKernel)
SW_REFUSED(cuLaunchKernel)
SW_REFUSED(cuLaunchKernelEx)
SW_REFUSED(cuLibraryLoadFromFile)
SW_REFUSED(cuLinkAddData)
SW_REFUSED(cuLinkComplete)
SW_REFUSED(cuLinkCreate)
SW_REFUSED(cuLinkDestroy)
SW_REFUSED(cuOccupancyMaxPotentialClusterSize)
SW_REFUSED(cuStreamGetCtx)

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
