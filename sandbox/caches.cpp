#include "sandbox/caches.hpp"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "sandbox/paths.hpp"

namespace scalecast::sandbox {
namespace {

namespace fs = std::filesystem;

fs::path variable(const char* name, const fs::path& otherwise = {}) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != 0 ? value : otherwise;
}

std::string resolved(const fs::path& folder) {
  std::error_code ignored;
  const fs::path path = fs::weakly_canonical(fs::absolute(folder), ignored);
  return path.has_filename() ? path : path.parent_path();
}

/// Only the folders that hold nothing else: people also keep checkpoints under ~/.cache and HF_HOME.
std::vector<fs::path> usual_caches(const fs::path& home) {
  const passwd* user = ::getpwuid(::getuid());
  const std::string user_name = variable("LOGNAME", variable("USER", user != nullptr ? user->pw_name : ""));
  const fs::path cache = variable("XDG_CACHE_HOME", home / ".cache");
  const fs::path hugging_face = variable("HF_HOME", cache / "huggingface");
  const fs::path keras = variable("KERAS_HOME", home / ".keras");
  std::vector<fs::path> folders = {
      variable("HF_HUB_CACHE", variable("HUGGINGFACE_HUB_CACHE", hugging_face / "hub")),
      variable("HF_DATASETS_CACHE", hugging_face / "datasets"),
      variable("HF_MODULES_CACHE", hugging_face / "modules"),
      variable("HF_XET_CACHE", hugging_face / "xet"),
      variable("HF_ASSETS_CACHE", hugging_face / "assets"),
      variable("TORCH_HOME", cache / "torch") / "hub",
      variable("PYTORCH_KERNEL_CACHE_PATH", cache / "torch/kernels"),
      variable("TORCH_EXTENSIONS_DIR", cache / "torch_extensions"),
      variable("TORCHINDUCTOR_CACHE_DIR", fs::temp_directory_path() / ("torchinductor_" + user_name)),
      variable("TRITON_CACHE_DIR", variable("TRITON_HOME", home) / ".triton"),
      variable("CUDA_CACHE_PATH", home / ".nv/ComputeCache"),
      variable("TIKTOKEN_CACHE_DIR", fs::temp_directory_path() / "data-gym-cache"),
      variable("TFDS_DATA_DIR", home / "tensorflow_datasets"),
      variable("TFHUB_CACHE_DIR", fs::temp_directory_path() / "tfhub_modules"),
      variable("KAGGLEHUB_CACHE", cache / "kagglehub"),
      variable("MODELSCOPE_CACHE", cache / "modelscope"),
      variable("NLTK_DATA", home / "nltk_data"),
      variable("PIP_CACHE_DIR", cache / "pip"),
      variable("UV_CACHE_DIR", cache / "uv"),
      variable("VLLM_CACHE_ROOT", cache / "vllm"),
      variable("CCACHE_DIR", cache / "ccache"),
      variable("PYTHONPYCACHEPREFIX"),
      variable("NUMBA_CACHE_DIR"),
      variable("JAX_COMPILATION_CACHE_DIR"),
      keras / "datasets",
      keras / "models",
      cache / "clip",
      cache / "whisper",
      cache / "flashinfer"};
  std::erase(folders, fs::path());
  return folders;
}

/// A script may place these itself, as with `cache_dir=`, so they are known by their names.
bool has_a_caches_name(const std::string& path) {
  const auto has = [&](const char* part) { return path.find(part) != std::string::npos; };
  return has("/models--") || has("/datasets--") || (has("/lib/python") && has("/__pycache__"));
}

}  // namespace

Caches::Caches(const std::vector<std::string>& own, bool processes_go_on) {
  const fs::path home = variable("HOME", "/");
  const std::string busy[] = {resolved("."), resolved(home), resolved(fs::temp_directory_path())};
  for (const fs::path& folder : usual_caches(home)) {
    const std::string path = resolved(folder);
    // A variable that names a folder in general use does not make checkpoints there a cache.
    if (!path.empty() && std::ranges::none_of(busy, [&](const std::string& each) { return within(each, path); }))
      folders_.push_back(path);
  }
  for (const std::string& folder : own) folders_.push_back(resolved(folder));
  if (processes_go_on)
    prefixes_ = {child_of(resolved(fs::temp_directory_path()), "pymp-"), "/dev/shm/torch_", "/dev/shm/sem."};
}

bool Caches::hold(const std::string& path) const {
  return has_a_caches_name(path) ||
         std::ranges::any_of(prefixes_, [&](const std::string& prefix) { return path.starts_with(prefix); }) ||
         std::ranges::any_of(folders_, [&](const std::string& cache) { return within(path, cache); });
}

bool Caches::lie_in(const std::string& folder) const {
  return std::ranges::any_of(folders_, [&](const std::string& cache) { return within(cache, folder); });
}

}  // namespace scalecast::sandbox
