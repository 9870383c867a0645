# The GPU environment, with FAISS's GPU build:
#
#   conda env create -f environment.yml && conda activate reelseek && pip install --no-deps .
#
# --no-deps keeps out faiss-cpu, which would overwrite that build.
name: reelseek
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - pip
  - pip:
      - av>=19
      - botocore>=1.35
      - ctranslate2>=4.6
      - faiss-gpu>=1.15
      - fastapi>=0.115.3
      - fastapi-offline>=1.7.3
      - faster-whisper>=1.2,<2
      - filelock>=3.13
      - ftfy>=6
      - h5py>=3.11
      - huggingface-hub>=1
      - jinja2>=3.1
      - matplotlib>=3.10
      - numpy>=2
      - obstore>=0.12
      - onnx>=1.18
      - onnxruntime>=1.23
      - onnxscript>=0.5
      - open-clip-torch>=4.3
      - opentimelineio>=0.18
      - otio-cmx3600-adapter>=1
      - otio-fcp-adapter>=1
      - pandas>=2.2
      - pillow>=10.1
      - pillow-heif>=1
      - protobuf>=5
      - pyarrow>=16
      - python-calamine>=0.4
      - python-multipart>=0.0.18
      - rapidfuzz>=3.9
      - ray>=2.50
      - regex>=2024
      - rich>=14.1
      - safetensors>=0.4
      - scikit-image>=0.24
      - scipy>=1.12
      - sentencepiece>=0.2
      - tantivy>=0.27
      - timm>=1.0.17
      - tokenizers>=0.22
      - torch>=2.11,<2.15
      - torchvision>=0.26
      - transformers>=5.17
      - typer>=0.20
      - uvicorn>=0.30
      - watchfiles>=1
      - xxhash>=3
