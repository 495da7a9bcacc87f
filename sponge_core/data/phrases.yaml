# The pieces of synthetic notes. A model wrote them; they describe no patient.
# Each diagnosis has an ICD-10-CM code and, in each language, its name, another name and a sign.
frames:
  en:
    opening: ["Patient aged {age}, seen in clinic.", "A {age}-year-old was admitted overnight.", "Follow-up visit, age {age}."]
    present: ["Known {}.", "The findings point to {}.", "Under treatment for {}.", "Assessment: {}."]
    sign: ["Reports {}.", "On review there is {}.", "The record shows {}."]
    absent: ["No evidence of {}.", "We ruled out {}."]
    filler: ["Vital signs were recorded.", "Lives with a partner.", "The medication list was reviewed.", "No known allergies.", "Will return in six weeks.", "The plan was explained and agreed."]
  es:
    opening: ["Paciente de {age} años, visto en consulta.", "Ingresa por la noche a los {age} años.", "Revisión, {age} años."]
    present: ["Antecedentes de {}.", "Los hallazgos indican {}.", "En tratamiento por {}.", "Juicio clínico: {}."]
    sign: ["Refiere {}.", "En la revisión se observa {}.", "En la historia consta {}."]
    absent: ["Sin datos de {}.", "Se descarta {}."]
    filler: ["Se registran las constantes.", "Vive con su pareja.", "Se revisa la medicación.", "Sin alergias conocidas.", "Volverá en seis semanas.", "Se explica el plan y lo acepta."]
  de:
    opening: ["Patient, {age} Jahre, in der Ambulanz gesehen.", "Nächtliche Aufnahme im Alter von {age} Jahren.", "Verlaufskontrolle, {age} Jahre."]
    present: ["Vorbekannt: {}.", "Die Befunde sprechen für {}.", "In Behandlung wegen {}.", "Beurteilung: {}."]
    sign: ["Berichtet wird: {}.", "Aktueller Befund: {}.", "In der Akte vermerkt: {}."]
    absent: ["Kein Anhalt für {}.", "Ausgeschlossen wurde: {}."]
    filler: ["Die Vitalwerte wurden erfasst.", "Lebt in einer Partnerschaft.", "Der Medikationsplan wurde geprüft.", "Keine Allergien bekannt.", "Wiedervorstellung in sechs Wochen.", "Das Vorgehen wurde besprochen."]
  ru:
    opening: ["Пациент, {age} лет, осмотрен в поликлинике.", "Поступил ночью, возраст {age}.", "Повторный приём, возраст {age}."]
    present: ["В анамнезе {}.", "По данным обследования: {}.", "Получает лечение, диагноз: {}.", "Заключение: {}."]
    sign: ["Со слов пациента: {}.", "При осмотре: {}.", "В карте отмечено: {}."]
    absent: ["Не подтверждено: {}.", "Исключено: {}."]
    filler: ["Жизненные показатели записаны.", "Живёт с семьёй.", "Список лекарств пересмотрен.", "Аллергии отрицает.", "Явка через шесть недель.", "План разъяснён и согласован."]
diagnoses:
  I10:
    en: [essential hypertension, high blood pressure, readings of 170/100 on amlodipine]
    es: [hipertensión esencial, HTA, cifras de 170/100 con amlodipino]
    de: [arterielle Hypertonie, Bluthochdruck, Werte von 170/100 unter Amlodipin]
    ru: [гипертоническая болезнь, повышенное давление, АД 170/100 на амлодипине]
  I50.9:
    en: [heart failure, CHF, swollen ankles and orthopnoea on furosemide]
    es: [insuficiencia cardíaca, ICC, edemas maleolares y ortopnea con furosemida]
    de: [Herzinsuffizienz, Herzschwäche, Knöchelödeme und Orthopnoe unter Furosemid]
    ru: [сердечная недостаточность, ХСН, отёки лодыжек и ортопноэ на фуросемиде]
  I48.91:
    en: [atrial fibrillation, AF, an irregular pulse on apixaban]
    es: [fibrilación auricular, ACxFA, pulso irregular con apixabán]
    de: [Vorhofflimmern, VHF, unregelmäßiger Puls unter Apixaban]
    ru: [фибрилляция предсердий, мерцательная аритмия, неритмичный пульс на апиксабане]
  E11.9:
    en: [type 2 diabetes mellitus, T2DM, a raised HbA1c on metformin]
    es: [diabetes mellitus tipo 2, DM2, HbA1c elevada con metformina]
    de: [Diabetes mellitus Typ 2, Zuckerkrankheit, erhöhtes HbA1c unter Metformin]
    ru: [сахарный диабет 2 типа, СД2, повышенный HbA1c на метформине]
  E03.9:
    en: [hypothyroidism, an underactive thyroid, a raised TSH on levothyroxine]
    es: [hipotiroidismo, tiroides hipoactiva, TSH elevada con levotiroxina]
    de: [Hypothyreose, Schilddrüsenunterfunktion, erhöhtes TSH unter Levothyroxin]
    ru: [гипотиреоз, сниженная функция щитовидной железы, повышенный ТТГ на левотироксине]
  J18.9:
    en: [pneumonia, a chest infection, fever and cough with a lobar infiltrate]
    es: [neumonía, NAC, fiebre y tos con infiltrado lobar]
    de: [Pneumonie, Lungenentzündung, Fieber und Husten mit Lobärinfiltrat]
    ru: [пневмония, воспаление лёгких, лихорадка и кашель с долевым инфильтратом]
  J45.909:
    en: [asthma, reactive airways, night-time wheeze eased by salbutamol]
    es: [asma, hiperreactividad bronquial, sibilancias nocturnas que ceden con salbutamol]
    de: [Asthma bronchiale, überempfindliche Atemwege, nächtliches Giemen mit Besserung auf Salbutamol]
    ru: [бронхиальная астма, БА, ночные свистящие хрипы с эффектом от сальбутамола]
  J44.9:
    en: [chronic obstructive pulmonary disease, COPD, forty pack-years and a low FEV1]
    es: [enfermedad pulmonar obstructiva crónica, EPOC, cuarenta paquetes-año y FEV1 bajo]
    de: [chronisch obstruktive Lungenerkrankung, COPD, vierzig Packungsjahre und niedriges FEV1]
    ru: [хроническая обструктивная болезнь лёгких, ХОБЛ, сорок пачка-лет и низкий ОФВ1]
  N39.0:
    en: [urinary tract infection, UTI, burning on passing urine and positive nitrites]
    es: [infección urinaria, ITU, escozor al orinar y nitritos positivos]
    de: [Harnwegsinfekt, HWI, Brennen beim Wasserlassen und Nitrit positiv]
    ru: [инфекция мочевых путей, ИМП, жжение при мочеиспускании и нитриты в моче]
  N18.9:
    en: [chronic kidney disease, CKD, a creatinine that has risen for years]
    es: [enfermedad renal crónica, ERC, creatinina en ascenso desde hace años]
    de: [chronische Nierenkrankheit, CNI, seit Jahren steigendes Kreatinin]
    ru: [хроническая болезнь почек, ХБП, многолетний рост креатинина]
  K21.9:
    en: [gastro-oesophageal reflux disease, GORD, heartburn after meals on omeprazole]
    es: [reflujo gastroesofágico, ERGE, ardor tras las comidas con omeprazol]
    de: [Refluxkrankheit, GERD, Sodbrennen nach dem Essen unter Omeprazol]
    ru: [гастроэзофагеальная рефлюксная болезнь, ГЭРБ, изжога после еды на омепразоле]
  K80.20:
    en: [cholelithiasis, gallstones, right upper colic after fatty food]
    es: [colelitiasis, piedras en la vesícula, cólico en hipocondrio derecho tras comidas grasas]
    de: [Cholelithiasis, Gallensteine, Koliken im rechten Oberbauch nach fettem Essen]
    ru: [желчнокаменная болезнь, ЖКБ, колика в правом подреберье после жирной пищи]
  G43.909:
    en: [migraine, sick headaches, one-sided throbbing with photophobia]
    es: [migraña, jaqueca, dolor pulsátil hemicraneal con fotofobia]
    de: [Migräne, Hemikranie, einseitig pochender Schmerz mit Lichtscheu]
    ru: [мигрень, гемикрания, односторонняя пульсирующая боль со светобоязнью]
  G40.909:
    en: [epilepsy, a seizure disorder, two convulsions on levetiracetam]
    es: [epilepsia, crisis comiciales, dos convulsiones con levetiracetam]
    de: [Epilepsie, Anfallsleiden, zwei Krampfanfälle unter Levetiracetam]
    ru: [эпилепсия, судорожный синдром, два приступа на леветирацетаме]
  F32.9:
    en: [major depression, low mood, loss of interest and early waking on sertraline]
    es: [depresión mayor, ánimo bajo, desinterés y despertar precoz con sertralina]
    de: [depressive Episode, gedrückte Stimmung, Interessenverlust und Früherwachen unter Sertralin]
    ru: [депрессивный эпизод, сниженное настроение, утрата интересов и ранние пробуждения на сертралине]
  D50.9:
    en: [iron deficiency anaemia, IDA, pallor with a low ferritin]
    es: [anemia ferropénica, ferropenia, palidez con ferritina baja]
    de: [Eisenmangelanämie, Blutarmut, Blässe bei niedrigem Ferritin]
    ru: [железодефицитная анемия, ЖДА, бледность и низкий ферритин]
  M17.9:
    en: [osteoarthritis of the knee, worn knees, knee pain on stairs with crepitus]
    es: [artrosis de rodilla, gonartrosis, dolor de rodilla en escaleras con crepitación]
    de: [Kniegelenksarthrose, Gonarthrose, Knieschmerz auf Treppen mit Krepitation]
    ru: [остеоартроз коленного сустава, гонартроз, боль и хруст в колене на лестнице]
  M10.9:
    en: [gout, podagra, a hot big toe and raised urate]
    es: [gota, podagra, primer dedo del pie caliente y ácido úrico alto]
    de: [Gicht, Podagra, überwärmte Großzehe und hohe Harnsäure]
    ru: [подагра, подагрический артрит, горячий большой палец стопы и высокая мочевая кислота]
