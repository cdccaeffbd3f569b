
job_initCfc1_w"GivenTensorFill*
shape00*
values-]Ä¿-9W>-Gì=--Çý=7fc1_b"GivenTensorFill*	
shape0*
values-èªË;-êªË»